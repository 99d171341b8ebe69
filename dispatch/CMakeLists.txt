strata_add_layer(dispatch)
