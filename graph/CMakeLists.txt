strata_add_layer(graph)
