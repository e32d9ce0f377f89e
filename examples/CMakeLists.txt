# The examples, built against an installed nnferry:
#
#     cmake -S examples -B /tmp/examples && cmake --build /tmp/examples
cmake_minimum_required(VERSION 3.18)
project(nnferry_examples LANGUAGES C)

find_package(nnferry 1.0 REQUIRED)

add_executable(embed embedding/embed.c)
target_link_libraries(embed PRIVATE nnferry::nnferry)

add_executable(embed_static embedding/embed.c)
target_link_libraries(embed_static PRIVATE nnferry::static)

add_library(layers MODULE plugin/layers.c)
set_target_properties(layers PROPERTIES PREFIX "")
target_link_libraries(layers PRIVATE nnferry::plugin)
