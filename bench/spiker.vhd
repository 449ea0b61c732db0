-- Supplies an input vector on each request from Spiker+, and prints the cycle of the request.
library ieee;
use ieee.std_logic_1164.all;
use std.textio.all;

entity bench is
  generic (input_count, output_count : positive);
end entity;

architecture simulation of bench is
  signal clk, rst_n, start, ready, sample : std_logic := '0';
  signal spikes : std_logic_vector(input_count - 1 downto 0) := (others => '0');
  signal result : std_logic_vector(output_count - 1 downto 0);
begin
  clk <= not clk after 5 ns;
  rst_n <= '1' after 22 ns;
  start <= ready;
  dut : entity work.network port map (
    clk => clk, rst_n => rst_n, start => start, sample_ready => '1', ready => ready,
    sample => sample, in_spikes => spikes, out_spikes => result);

  process
    file vectors : text open read_mode is "vectors.txt";
    variable row : line;
    variable vector : std_logic_vector(spikes'range);
  begin
    while not endfile(vectors) loop
      wait until rising_edge(clk) and sample = '1';
      readline(vectors, row);
      read(row, vector);
      spikes <= vector;
      write(output, "cycle " & integer'image(now / 10 ns) & LF);
    end loop;
    std.env.finish;
  end process;
end architecture;
