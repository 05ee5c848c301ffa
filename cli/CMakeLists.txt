find_package(CLI11 REQUIRED)
find_package(spdlog REQUIRED)

canopy_library(command SOURCES command.cpp completion.cpp examples.cpp PUBLIC canopy_base PRIVATE CLI11::CLI11)
target_compile_definitions(canopy_command PRIVATE CANOPY_VERSION="${PROJECT_VERSION}")
target_compile_options(canopy_command PRIVATE -O1)

canopy_program(canopy-worker SOURCES worker_main.cpp LINK canopy_plugin_loader canopy_worker)

canopy_program(canopy-gpu SOURCES gpu_main.cpp LINK canopy_gpu canopy_hwgraph canopy_worker)

canopy_library(cli_support
  SOURCES argument_checks.cpp printing.cpp progress_bar.cpp progress_count.cpp
  PUBLIC canopy_base)

canopy_library(client_commands
  SOURCES
    calibrate.cpp
    drain.cpp
    explain.cpp
    invite.cpp
    reload.cpp
    log.cpp
    print_embedded.cpp
    outputs.cpp
    report_text.cpp
    retrain.cpp
    run_arguments.cpp
    run_summary.cpp
    runs.cpp
    status.cpp
    stop_signal.cpp
    submit.cpp
    trace.cpp
    up.cpp
    versions.cpp
    watch.cpp
  PUBLIC canopy_cli_support canopy_client canopy_wire
  PRIVATE canopy_builtin canopy_hwgraph nlohmann_json::nlohmann_json spdlog::spdlog)
canopy_embed(client_commands schemas/*.json cli/shells/*.completion)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/schemas DESTINATION share/canopy)
install(FILES shells/bash.completion DESTINATION share/bash-completion/completions RENAME canopy)
install(FILES shells/zsh.completion DESTINATION share/zsh/site-functions RENAME _canopy)
install(FILES shells/fish.completion DESTINATION share/fish/vendor_completions.d RENAME canopy.fish)

canopy_program(canopy
  SOURCES
    check.cpp
    handover.cpp
    hw.cpp
    main.cpp
    node.cpp
    plan.cpp
    policy.cpp
    predict.cpp
    profiles.cpp
    sim.cpp
    site_arguments.cpp
  LINK
    canopy_client_commands
    canopy_hwgraph
    canopy_learned_policies
    canopy_node
    canopy_plan
    canopy_sim
    canopy_wire
    canopy_traverser
    canopy_builtin
    canopy_command)

add_dependencies(canopy canopy-gpu)

add_subdirectory(page)

if(TARGET canopy_detection)
  add_subdirectory(model)
endif()
