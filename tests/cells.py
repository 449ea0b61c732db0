"""A synthetic Liberty library with round numbers, so that energies can be computed by hand."""

GATES = {"BUF": "A", "INV": "!A", "NAND": "(A B)'", "NOR": "!(A+B)", "XOR": "A^B"}
VOLTS = 2
PIN_PF = 0.001
LEAKAGE_UW = 0.001
RISE_PJ = 0.03  # of any output
FALL_PJ = 0.01
CLOCK_PJ = 0.005  # of each edge on a clock pin
ACCESS_PJ = 2  # of an enabled port of a macro


def make_liberty_text(*, small_units=False, gate_ns=0.05):
    """Return a standard-cell library and a 64 x 8 macro's, in ns and pF, or else ps and fF."""
    unit_scale = 1000 if small_units else 1

    def format_table(kind, value, grid="grid"):
        row = f'"{value * unit_scale}, {value * unit_scale}"'
        rows = f"{row}, \\\n {row}"
        return f"{kind} ({grid}) {{ values ({rows}); }}"

    def format_power(rise, fall, condition=""):
        tables = format_table("rise_power", rise, "energy")
        tables += format_table("fall_power", fall, "energy")
        return f"internal_power () {{ {condition} {tables} }}"

    def format_arc(source, kind=""):
        kinds = ("cell_rise", "cell_fall", "rise_transition", "fall_transition")
        tables = "\n".join(format_table(table_kind, gate_ns) for table_kind in kinds)
        related = f'related_pin : "{source}";'
        return f"timing () {{ {related} {kind} {tables} }}"

    def format_arcs(*sources, kind=""):
        return "".join(
            format_arc(pin, kind) + format_power(RISE_PJ, FALL_PJ, f'related_pin : "{pin}";')
            for pin in sources
        )

    def format_input(name, extra="", group="pin"):
        capacitance = PIN_PF * unit_scale
        return f"{group} ({name}) {{ direction : input; capacitance : {capacitance}; {extra} }}\n"

    def format_output(name, extra, group="pin"):
        return f"{group} ({name}) {{ direction : output; {extra} }}\n"

    def format_cell(name, area, *groups):
        leakage = f"cell_leakage_power : {LEAKAGE_UW * 1000};"
        return f"cell ({name}) {{ area : {area}; {leakage}\n{''.join(groups)} }}\n"

    def format_library(name, *cells):
        axes = f'index_1 ("0, {unit_scale}"); index_2 ("0, {unit_scale}");'
        axes += " variable_2 : total_output_net_capacitance;"
        thresholds = "".join(
            f"{point}_threshold_pct_{edge} : {level};\n"
            for point, level in (
                ("input", 50),
                ("output", 50),
                ("slew_lower", 20),
                ("slew_upper", 80),
            )
            for edge in ("rise", "fall")
        )
        return f"""/* synthetic */ library ({name}) {{
            delay_model : table_lookup; time_unit : "1{"p" if small_units else "n"}s";
            capacitive_load_unit (1, {"f" if small_units else "p"}f); leakage_power_unit : "1nW";
            voltage_unit : "1V"; nom_voltage : {VOLTS}; {thresholds}
            lu_table_template (grid) {{ variable_1 : input_net_transition; {axes} }}
            power_lut_template (energy) {{ variable_1 : input_transition_time; {axes} }}
            {"".join(cells)} }}\n"""

    def format_gate(name, function):
        inputs = [pin for pin in "AB" if pin in function]
        return format_cell(
            name,
            4,
            *map(format_input, inputs),
            format_output("Y", f'function : "{function}";' + format_arcs(*inputs)),
        )

    def format_setup(clock):
        tables = "".join(
            f'{edge}_constraint (scalar) {{ values ("{0.1 * unit_scale}"); }}'
            for edge in ("rise", "fall")
        )
        return f'timing () {{ related_pin : "{clock}"; timing_type : setup_rising; {tables} }}'

    clock_attributes = "clock : true;" + format_power(CLOCK_PJ, CLOCK_PJ)
    rising_edge = "timing_type : rising_edge;"
    standard_cells = format_library(
        "cells",
        *map(format_gate, GATES, GATES.values(), strict=True),
        *(
            format_cell(f"TIE{level}", 2, format_output("Y", f'function : "{level}";'))
            for level in "01"
        ),
        format_cell(
            "DFF",
            20,
            'ff (S, SN) { clocked_on : "C"; next_state : "D"; }',
            format_input("C", clock_attributes),
            format_input("D", format_setup("C")),
            format_output("Q", 'function : "S";' + format_arcs("C", kind=rising_edge)),
        ),
        format_cell(
            "GATE",
            15,
            'clock_gating_integrated_cell : "latch_posedge";',
            format_input("C", clock_attributes + "clock_gate_clock_pin : true;"),
            format_input("E", format_setup("C") + "clock_gate_enable_pin : true;"),
            format_output(
                "G",
                "clock_gate_out_pin : true;"
                + format_arcs("C", kind="timing_sense : positive_unate;"),
            ),
        ),
    )
    buses = "".join(
        f"type (bits{width}) {{ base_type : array; data_type : bit; bit_width : {width}; "
        f"bit_from : {width - 1}; bit_to : 0; downto : true; }}\n"
        for width in (6, 8)
    )
    ports = [
        format_input(
            f"{port}_CLK", "clock : true;" + format_power(ACCESS_PJ, 0, f'when : "{port}_MEN";')
        )
        + "".join(format_input(f"{port}_{pin}") for pin in ("MEN", "WEN", "REN", "DLY", "BIST_EN"))
        + format_input(f"{port}_ADDR", "bus_type : bits6;", "bus")
        + "".join(
            format_input(f"{port}_{bus}", "bus_type : bits8;", "bus") for bus in ("DIN", "BM")
        )
        + format_output(
            f"{port}_DOUT", "bus_type : bits8;" + format_arc(f"{port}_CLK", rising_edge), "bus"
        )
        for port in "AB"
    ]
    geometry = "memory () { type : ram; address_width : 6; word_width : 8; }"
    return standard_cells, format_library(
        "macros", buses, format_cell("SRAM", 300, geometry, *ports)
    )


def write_liberty(directory, **options):
    """Write both libraries, with names that need quoting in a script, and return their paths."""
    paths = [directory / "my cells.lib", directory / "my [sram].lib"]
    for path, text in zip(paths, make_liberty_text(**options), strict=True):
        path.write_text(text)
    return paths
