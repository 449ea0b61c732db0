// The ECP5's block RAM, limited to the features that synthesis uses: one clock, and no reset or
// chip select. Yosys has no model of it. A read of the address being written returns random data.
module block_ram #(parameter WIDTH_A = 18, WIDTH_B = 18, REGISTERED = 0, INIT = 20480'b0) (
    input clk,
    input [1:0] CE, OCE, WE,
    input [27:0] AD,
    input [35:0] DI,
    output [35:0] DO
);
  localparam WIDE = WIDTH_A == 36;  // port A writes all 36 bits, and port B reads them
  reg bits[0:18431];
  reg [35:0] read_data, registered_data;
  initial for (int n = 0; n < 18432; n++) bits[n] = INIT[n / 18 * 20 + n % 18];
  assign DO = REGISTERED ? registered_data : read_data;

  // A word narrower than nine bits skips every ninth bit.
  function automatic int get_bit_index(int width, int address, int n);
    if (width >= 9) return address / (width / 9 * 8) * width + n;
    return (address / width * width + n) / 8 * 9 + (address / width * width + n) % 8;
  endfunction

  for (genvar port = 0; port < 2; port++) begin
    localparam WIDTH = port ? WIDTH_B : WIDTH_A, OFFSET = WIDE ? 0 : 18 * port;
    wire [13:0] address = AD[14 * port +: 14], other_address = AD[14 * (1 - port) +: 14];
    wire collision = CE[1 - port] && WE[1 - port]
        && get_bit_index(WIDTH, address, 0) == get_bit_index(WIDTH, other_address, 0);
    for (genvar n = 0; n < WIDTH; n++) always @(posedge clk) begin
      if (CE[port] && WE[port] && (WIDTH < 18 || address[n / 9]))
        bits[get_bit_index(WIDTH, address, n)] <= DI[OFFSET + n];
      if (port || !WIDE) begin
        if (CE[port])
          read_data[OFFSET + n] <= collision ? $random : bits[get_bit_index(WIDTH, address, n)];
        if (CE[port] && OCE[port]) registered_data[OFFSET + n] <= read_data[OFFSET + n];
      end
    end
  end
endmodule
