cmake_minimum_required(VERSION 3.25)
project(tiny LANGUAGES C)

if(NOT TARGET Backplane::plugin)
  find_package(Backplane REQUIRED)
endif()
backplane_add_plugin(tiny tiny.c)
