"""The form of a plan in `report.json`."""

from typing import Any

from boards.protocol import InputSource
from quant.packing.weight_image import Folding, TableLayout
from rtl.plan import DenseParallelism, FoldedPlan, Plan, UnrolledPlan


def encode_plan(plan: Plan) -> dict[str, Any]:
    stored = {"lanes": [], "rows": plan.row_count, "folding": None, "source": plan.source}
    if isinstance(plan, FoldedPlan):
        folding = {
            "conv_bits": plan.folding.conv_bits,
            "dense_bits": plan.folding.dense_bits,
            "tables": [
                {"lanes": tables.lane_count, "chunk": tables.inputs_per_lookup}
                for tables in plan.folding.tables
            ],
        }
        return {**stored, "folding": folding, "chain": 1}
    lanes = [
        {"sums": parallelism.accumulator_count, "updates": parallelism.update_count}
        for parallelism in plan.parallelism
    ]
    return {**stored, "lanes": lanes, "chain": plan.adders_per_stage}


def decode_plan(stored: dict[str, Any]) -> Plan:
    if folding := stored["folding"]:
        tables = tuple(TableLayout(entry["lanes"], entry["chunk"]) for entry in folding["tables"])
        return FoldedPlan(Folding(folding["conv_bits"], folding["dense_bits"], tables))
    parallelism = tuple(
        DenseParallelism(entry["sums"], entry["updates"]) for entry in stored["lanes"]
    )
    return UnrolledPlan(parallelism, stored["rows"], InputSource(stored["source"]), stored["chain"])
