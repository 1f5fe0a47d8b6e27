cmake_minimum_required(VERSION 3.25)
project(mine LANGUAGES CXX)

if(NOT TARGET Backplane::plugin)
  find_package(Backplane REQUIRED)
endif()
backplane_add_plugin(mine mine.cpp)
