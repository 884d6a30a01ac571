"""The built-in penalties."""

from omdkit.penalties.elastic_net import L1, L2, ElasticNet

__all__ = ["L1", "L2", "ElasticNet"]
