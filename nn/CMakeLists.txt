strata_add_layer(nn)
