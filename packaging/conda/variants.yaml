cxx_compiler: [gxx]
cxx_compiler_version: ["14"]
# The package then runs on RHEL 8 and all that is newer.
c_stdlib: [sysroot]
c_stdlib_version: ["2.28"]
