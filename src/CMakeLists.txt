# In dependency order: a folder includes only from those above it.
add_subdirectory(support)
add_subdirectory(model)
add_subdirectory(data)
add_subdirectory(backend)
add_subdirectory(gpu)
add_subdirectory(report)
