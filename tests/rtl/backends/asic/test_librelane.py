from rtl.backends.asic.librelane import get_pdk_name


def test_pdk_name_follows_from_library_name():
    assert get_pdk_name("sg13g2_stdcell_typ_1p20V_25C") == "ihp-sg13g2"
    assert get_pdk_name("sky130_fd_sc_hd__tt_025C_1v80") == "sky130A"
