strata_add_layer(autograd)
