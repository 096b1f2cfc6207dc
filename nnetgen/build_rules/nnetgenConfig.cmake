# nnetgen_add_model(NAME MODEL file [OPTIONS option...] [CHECK] [CHECK_OPTIONS option...])
#
# Makes the static library NAME from a model file, with NAME.h on its include path. Relative paths
# start at the current source folder. CHECK adds the test NAME_parity, which runs `nnetgen check`
# on the generated sources. With --weights-file, NAME_WEIGHTS is set to the path of NAME.bin.

if(CMAKE_VERSION VERSION_LESS 3.20)
  set(nnetgen_FOUND FALSE)
  set(nnetgen_NOT_FOUND_MESSAGE "nnetgen needs CMake 3.20 or later.")
  return()
endif()

# The program that was installed with this file comes before one on PATH. It runs on the build
# machine, so a cross-compiler's root is not searched.
find_program(NNETGEN_EXECUTABLE nnetgen
  HINTS
    "${CMAKE_CURRENT_LIST_DIR}/../../bin"
    "${CMAKE_CURRENT_LIST_DIR}/../../.venv/bin"
    "${CMAKE_CURRENT_LIST_DIR}/../../../../Scripts"
    "${CMAKE_CURRENT_LIST_DIR}/../../../../../bin"
  NO_CMAKE_FIND_ROOT_PATH
  DOC "The nnetgen program")
if(NOT NNETGEN_EXECUTABLE)
  set(nnetgen_FOUND FALSE)
  set(nnetgen_NOT_FOUND_MESSAGE "Put nnetgen on PATH, or set NNETGEN_EXECUTABLE.")
  return()
endif()

cmake_policy(PUSH)
cmake_policy(VERSION 3.20)

function(nnetgen_add_model name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "CHECK" "MODEL" "OPTIONS;CHECK_OPTIONS")
  if(NOT DEFINED arg_MODEL OR DEFINED arg_UNPARSED_ARGUMENTS)
    message(FATAL_ERROR
      "Usage: nnetgen_add_model(NAME MODEL file [OPTIONS ...] [CHECK] [CHECK_OPTIONS ...])")
  endif()
  if(";${arg_OPTIONS};" MATCHES ";(--name|--output|-o|--depfile)[;=]")
    message(FATAL_ERROR "nnetgen_add_model sets ${CMAKE_MATCH_1} itself.")
  endif()
  if(NOT CMAKE_C_COMPILER_LOADED)
    message(FATAL_ERROR "nnetgen_add_model needs the language C. Add it to project().")
  endif()
  get_filename_component(model "${arg_MODEL}" ABSOLUTE)
  set(folder "${CMAKE_CURRENT_BINARY_DIR}/nnetgen/${name}")
  set(sources "${folder}")
  if(";${arg_OPTIONS};" MATCHES ";--package[;=]")
    set(sources "${folder}/src")
    list(APPEND arg_OPTIONS --single-file --self-test)
  endif()

  if(";${arg_OPTIONS};" MATCHES ";--format[;=](layers|xiph);")
    set(arguments "${model}" ${arg_OPTIONS})
    _nnetgen_option(header --nnet-header nnet_data.h)
    _nnetgen_option(source --nnet-source nnet_data.c)
    set(files "${header}" "${source}")
  else()
    set(arguments "${model}" --name "${name}" ${arg_OPTIONS})
    set(files "${name}.h" "${name}.c")
    if("--weights-file" IN_LIST arg_OPTIONS)
      list(APPEND files "${name}.bin")
      set(${name}_WEIGHTS "${folder}/${name}.bin" PARENT_SCOPE)
    elseif(NOT "--single-file" IN_LIST arg_OPTIONS)
      list(APPEND files "${name}_data.c")
    endif()
    if("--self-test" IN_LIST arg_OPTIONS)
      list(APPEND files "${name}_self_test.c")
    endif()
    if(NOT sources STREQUAL folder)
      list(APPEND files "${name}_self_test.h")
    endif()
  endif()
  list(TRANSFORM files PREPEND "${sources}/")
  set(runtime "")
  if(NOT ";${arg_OPTIONS};" MATCHES ";(--single-file|--format[;=]xiph);")
    set(runtime "${folder}/nnet.h" "${folder}/nnet.c")
  endif()

  add_custom_command(
    OUTPUT ${files}
    BYPRODUCTS ${runtime}
    COMMAND "${NNETGEN_EXECUTABLE}" generate ${arguments} -o "${folder}" --depfile "${folder}.d"
    DEPENDS "${model}"
    DEPFILE "${folder}.d"
    WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}"
    COMMENT "Generating C for ${name}"
    VERBATIM)
  add_library(${name} STATIC ${files})
  target_include_directories(${name} PUBLIC "$<BUILD_INTERFACE:${sources}>")
  target_compile_features(${name} PRIVATE c_std_99)
  if(NOT MSVC)
    target_link_libraries(${name} PUBLIC m)
  endif()
  # So that it links into a plug-in. Bare metal has no shared libraries.
  get_property(has_shared_libraries GLOBAL PROPERTY TARGET_SUPPORTS_SHARED_LIBS)
  if(has_shared_libraries AND NOT DEFINED CMAKE_POSITION_INDEPENDENT_CODE)
    set_target_properties(${name} PROPERTIES POSITION_INDEPENDENT_CODE ON)
  endif()
  # With no build type CMake does not optimise, and the kernels are then 70 times slower.
  if(CMAKE_C_COMPILER_ID MATCHES "GNU|Clang" AND NOT " ${CMAKE_C_FLAGS}" MATCHES " -O")
    target_compile_options(${name} BEFORE PRIVATE "$<$<CONFIG:>:-O2>")
  endif()

  if(arg_CHECK OR DEFINED arg_CHECK_OPTIONS)
    # Called in a function, enable_testing would have no effect.
    cmake_language(DEFER CALL enable_testing)
    add_test(NAME ${name}_parity
      COMMAND "${NNETGEN_EXECUTABLE}" check ${arguments} --generated "${folder}" ${arg_CHECK_OPTIONS}
      WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}")
    if(CMAKE_CROSSCOMPILING)
      # CC and CFLAGS would name the build machine's compiler to nnetgen, but not to this project.
      set_tests_properties(${name}_parity PROPERTIES ENVIRONMENT "CC=;CFLAGS=")
    elseif(NOT MSVC)
      set_tests_properties(${name}_parity PROPERTIES ENVIRONMENT "CC='${CMAKE_C_COMPILER}'")
    endif()
  endif()
endfunction()

# The value that the caller's OPTIONS give an option.
function(_nnetgen_option result option default)
  set(${result} "${default}" PARENT_SCOPE)
  if(";${arg_OPTIONS}" MATCHES ";${option}[;=]([^;]+)")
    set(${result} "${CMAKE_MATCH_1}" PARENT_SCOPE)
  endif()
endfunction()

cmake_policy(POP)
