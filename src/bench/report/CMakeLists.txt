onset_library(bench_report PUBLIC onset_bench_results)

# The page's files become one string. This happens while configuring, so that linters need no build.
foreach(file report.html report.css common.js charts.js waterfall.js report.js)
  string(MAKE_C_IDENTIFIER ${file} variable)
  file(READ page/${file} ${variable})
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS page/${file})
endforeach()
string(CONFIGURE "${report_html}" page @ONLY)
configure_file(page/report_page.h.in report_page.h @ONLY)
target_include_directories(onset_bench_report SYSTEM PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
