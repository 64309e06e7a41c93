# Included by ONNX's project(). Tests spend little of their time in ONNX's C++, so this trades the
# speed of that code for the speed of its build.
function(bot_build_quickly)
  foreach(target onnx onnx_proto onnx_cpp2py_export nanobind-static nanobind-static-abi3)
    if(TARGET ${target})
      set_target_properties(${target} PROPERTIES
        INTERPROCEDURAL_OPTIMIZATION OFF INTERPROCEDURAL_OPTIMIZATION_RELEASE OFF)
      target_compile_options(${target} PRIVATE -O0 -w)
    endif()
  endforeach()
  # Nearly every file reads these, which is half the time that a small one takes to compile.
  if(BOT_PRECOMPILE AND TARGET onnx)
    target_precompile_headers(onnx PRIVATE
      <algorithm> <cmath> <iostream> <numeric> <sstream>
      <onnx/defs/schema.h> <onnx/defs/function.h>)
  endif()
endfunction()

# Defining it keeps pybind11 from adding link-time optimisation of its own.
set(CMAKE_INTERPROCEDURAL_OPTIMIZATION OFF)
cmake_language(DEFER CALL bot_build_quickly)
