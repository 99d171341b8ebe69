find_package(GTest REQUIRED GLOBAL)

file(GLOB sources CONFIGURE_DEPENDS src/*.cpp)
add_library(strata_testing STATIC ${sources})
add_library(strata::testing ALIAS strata_testing)
strata_set_options(strata_testing)
target_include_directories(strata_testing PUBLIC include)
target_link_libraries(strata_testing PUBLIC strata::strata GTest::gmock)
