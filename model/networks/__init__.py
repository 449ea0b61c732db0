"""The paper's six models in snnTorch."""
