# @package _global_
defaults: [a2c_memory]
