# Builds for 64-bit Arm with Debian's cross compiler, and runs what it builds under QEMU.
# BACKPLANE_SYSROOT, a variable or in the environment, is the folder of arm64 libraries that scripts/aarch64 makes.
set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR aarch64)
set(CMAKE_C_COMPILER aarch64-linux-gnu-gcc)
set(CMAKE_CXX_COMPILER aarch64-linux-gnu-g++)

set(BACKPLANE_SYSROOT "$ENV{BACKPLANE_SYSROOT}" CACHE PATH "The arm64 libraries to build against")
if(NOT IS_DIRECTORY "${BACKPLANE_SYSROOT}/usr/include")
  message(FATAL_ERROR "BACKPLANE_SYSROOT holds no usr/include: '${BACKPLANE_SYSROOT}'. scripts/aarch64 makes one.")
endif()
list(APPEND CMAKE_TRY_COMPILE_PLATFORM_VARIABLES BACKPLANE_SYSROOT)
set(CMAKE_SYSROOT ${BACKPLANE_SYSROOT})

# Programs, such as protoc, are this machine's. All else is the target's.
set(CMAKE_FIND_ROOT_PATH_MODE_PROGRAM NEVER)
set(CMAKE_FIND_ROOT_PATH_MODE_INCLUDE ONLY)
set(CMAKE_FIND_ROOT_PATH_MODE_LIBRARY ONLY)
set(CMAKE_FIND_ROOT_PATH_MODE_PACKAGE ONLY)
# These two ask a program of this machine where their files are.
set(CMAKE_DISABLE_FIND_PACKAGE_CUDAToolkit ON)
set(CMAKE_DISABLE_FIND_PACKAGE_MPI ON)

set(CMAKE_CROSSCOMPILING_EMULATOR qemu-aarch64 -L ${BACKPLANE_SYSROOT})
