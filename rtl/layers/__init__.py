"""The neuron, event encoder and readout that both cores share."""
