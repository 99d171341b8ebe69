strata_add_layer(export)
