# A folder includes only from those before it, which scripts/check_layout.py checks.
foreach(folder IN ITEMS support model launch config record data backend comm measure weights checkpoint report engine
                        train tools cli)
  add_subdirectory(${folder})
endforeach()
