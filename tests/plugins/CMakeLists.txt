# Plugins that are each at fault in their own way.
foreach(name IN ITEMS no_entry old own_copy sloppy throwing unresolved wrong_backend)
  strata_add_plugin(${name}_plugin ${name}.cpp)
  target_compile_options(${name}_plugin PRIVATE -O0)
  list(APPEND plugins ${name}_plugin)
endforeach()
add_custom_target(test_plugins)
add_dependencies(test_plugins ${plugins})
