"""The audit of a causal model.

`api.audit` runs four stages. `preparation` checks the model and the data, through `nets.adapter`. `gradients`
runs the model, in torch. `statistics` turns what that measured into windows, in numpy. `results` assembles them.
"""
