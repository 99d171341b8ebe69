strata_add_layer(plan)
