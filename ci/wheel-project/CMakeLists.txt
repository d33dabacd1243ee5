# Gives scikit-build-core a finished build to install, so that the wheel holds the very binaries that were tested.
cmake_minimum_required(VERSION 3.25)
project(thinmm_wheel LANGUAGES NONE)
add_custom_target(wheel_contents)
install(SCRIPT ${THINMM_BUILD}/install_wheel.cmake COMPONENT python)
