strata_add_program(fashion_mnist fashion_mnist.cpp)
strata_add_program(count_calls count_calls.cpp)
strata_add_program(count_7b count_7b.cpp)
strata_add_program(cube cube.cpp)
