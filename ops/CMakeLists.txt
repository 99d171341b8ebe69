strata_add_layer(ops)
