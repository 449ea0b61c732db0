// Ripple carry instead of Yosys's carry lookahead: it meets timing with less area and energy.
(* techmap_celltype = "$lcu" *)
module _10_ripple(P, G, CI, CO);
  parameter WIDTH = 2;
  (* force_downto *) input [WIDTH-1:0] P, G;
  input CI;
  (* force_downto *) output [WIDTH-1:0] CO;
  wire [WIDTH:0] carry = {CO, CI};
  assign CO = G | P & carry[WIDTH-1:0];
endmodule
