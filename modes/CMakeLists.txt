strata_add_layer(modes)
