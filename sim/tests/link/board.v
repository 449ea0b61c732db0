// Instantiates `top`, with minimal simulation models of the ECP5 primitives that it uses.
module board(input clk, input locked, input rx, output tx, output [7:0] leds, output [1:0] high);
  top top(
      .clk25_0__io(clk), .uart_0__rx__io(rx), .uart_0__tx__io(tx), .high_0__io(high),
      .led_0__io(leds[0]), .led_1__io(leds[1]), .led_2__io(leds[2]), .led_3__io(leds[3]),
      .led_4__io(leds[4]), .led_5__io(leds[5]), .led_6__io(leds[6]), .led_7__io(leds[7]));
endmodule

module EHXPLLL #(
    parameter CLKI_DIV = 1, CLKFB_DIV = 1, CLKOP_DIV = 1, CLKOP_CPHASE = 0,
    parameter CLKOP_ENABLE = "", FEEDBK_PATH = ""
) (input CLKI, CLKFB, RST, STDBY, output CLKOP, LOCK);
  assign CLKOP = CLKI;
  assign LOCK = board.locked;
endmodule

module IB(input I, output O);
  assign O = I;
endmodule

module OBZ(input I, T, output O);
  assign O = I & !T;
endmodule

