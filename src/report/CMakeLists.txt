# A report is written once for each sweep, so further optimisation would cost more time than it saves.
add_compile_options($<$<NOT:$<CONFIG:Debug>>:-O1>)

trainer_library(report
  SOURCES
    records/record_set.cpp records/run.cpp
    analysis/analysis.cpp analysis/comparison.cpp analysis/curve.cpp analysis/findings.cpp
    analysis/history.cpp analysis/job_sizing.cpp analysis/measurements.cpp analysis/noise.cpp
    analysis/number_format.cpp
    analysis/regression.cpp analysis/slow_nodes.cpp analysis/step_time_model.cpp analysis/training_ranking.cpp
    render/chart.cpp render/comparison_section.cpp render/csv.cpp render/evaluation_section.cpp render/figures.cpp
    render/html.cpp render/latex.cpp
    render/markdown.cpp render/page.cpp render/pdf.cpp render/proposal.cpp render/screen_section.cpp
    render/summary_json.cpp render/svg.cpp render/tables.cpp render/training_section.cpp
    report.cpp
  PUBLIC trainer_record)
# One translation unit instantiates the shared templates once.
set_target_properties(trainer_report PROPERTIES UNITY_BUILD_BATCH_SIZE 0)

trainer_library(report_options SOURCES options.cpp PUBLIC trainer_report PRIVATE trainer_config trainer_version)

add_executable(scaling-report main.cpp)
target_link_libraries(scaling-report PRIVATE trainer_report_options)
