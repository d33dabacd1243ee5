add_library(thinmm_report STATIC)
thinmm_cold_sources(thinmm_report
  chart.cpp
  compare.cpp
  escape.cpp
  html.cpp
  junit.cpp
  markdown.cpp
  results.cpp
  tables.cpp
  terminal.cpp)
target_link_libraries(thinmm_report PUBLIC thinmm_perf)
thinmm_embed(thinmm_report Style report.css)
