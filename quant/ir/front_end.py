"""Derives the configuration and the fingerprint of a network's hardware front end."""

import hashlib
import json

from quant.ir.event_rule import EVENT_RULE_SCHEMA
from quant.ir.layers import Conv
from quant.ir.network import FINGERPRINT_BYTES, Network
from sensing.fixed_point import FrontEndConfig
from spikegate.support.errors import UserError


def get_front_end_config(network: Network) -> FrontEndConfig:
    first_layer = network.layers[0]
    if not isinstance(first_layer, Conv):
        raise UserError("the front end feeds a convolutional encoder, and this network has none")
    if not first_layer.is_stateless:
        raise UserError(
            "the front end cannot feed a two-step encoder: that takes each window together with "
            "one from half a sample later, and the front end has no memory for either"
        )
    return FrontEndConfig.from_preprocessing(
        network.about.require_preprocessing(), is_detector=network.about.event_rule is not None
    )


def compute_front_end_fingerprint(network: Network) -> str:
    """Return a hash of `network.fingerprint`, the front-end configuration and any event rule."""
    config = get_front_end_config(network)
    # Programmed boards hold the hash of exactly this text, so it must not change.
    text = (
        f"('{network.fingerprint}', FrontEnd(bins={config.bin_count}, "
        f"packets={config.packet_count}, hop={config.window_hop}, windows={config.window_count}, "
        f"rows={config.row_count}, clamp={config.clamp}, peak={config.peak_threshold}, "
        f"contrast={config.contrast_factor}))"
    )
    if rule := network.about.event_rule:
        text += json.dumps([config.sample_hop, EVENT_RULE_SCHEMA.encode(rule)], sort_keys=True)
    return hashlib.sha256(text.encode()).digest()[:FINGERPRINT_BYTES].hex()
