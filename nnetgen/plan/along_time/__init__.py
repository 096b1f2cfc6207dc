"""Vectorises narrow layers along time. csrc/nnet_time_tiles.h describes how their values lie."""
