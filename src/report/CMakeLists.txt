trainer_library(report
  SOURCES
    canvas.cpp chart.cpp collection.cpp csv.cpp curve.cpp fields.cpp figures.cpp findings.cpp html.cpp markdown.cpp
    network.cpp plan.cpp record.cpp regression.cpp report.cpp step_model.cpp tables.cpp text.cpp
  PUBLIC trainer_support
  PRIVATE nlohmann_json::nlohmann_json)

add_executable(scaling-report main.cpp)
target_link_libraries(scaling-report PRIVATE trainer_report CLI11::CLI11)
