strata_add_layer(backend)
