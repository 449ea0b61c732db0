import numpy as np

from rtl.backends.asic.cell import LookupTable


def test_lookup_table_interpolates_and_clamps():
    table = LookupTable(np.array([0, 2.0]), np.array([0, 10.0]), np.array([[0, 10], [100, 130]]))
    assert table.interpolate(np.array([1, 9]), np.array([5, 0])).tolist() == [60, 100]
