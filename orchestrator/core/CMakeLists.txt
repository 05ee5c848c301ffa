canopy_library(messages SOURCES event_text.cpp messages.cpp report.cpp PUBLIC canopy_tasks)

canopy_library(core
  SOURCES
    admission.cpp
    adoption.cpp
    auction.cpp
    backlog.cpp
    binding.cpp
    census.cpp
    charge.cpp
    checkpoints.cpp
    chronicle.cpp
    claims.cpp
    clients.cpp
    core.cpp
    detached.cpp
    estimator.cpp
    gpu_memory.cpp
    hindsight.cpp
    history.cpp
    host.cpp
    inbound.cpp
    instances.cpp
    intake.cpp
    journal.cpp
    ledger.cpp
    link.cpp
    lookahead.cpp
    outbound.cpp
    outlook.cpp
    parts.cpp
    peers.cpp
    placer.cpp
    privacy.cpp
    progress.cpp
    recorder.cpp
    recovery.cpp
    retraining_pool.cpp
    run.cpp
    runs.cpp
    schedule.cpp
    search.cpp
    service.cpp
    sleep_watch.cpp
    slowness.cpp
    steward.cpp
    store.cpp
    summaries.cpp
    summary.cpp
    timeline.cpp
    traffic.cpp
    variant_ladders.cpp
    variant_warm_up.cpp
    veil.cpp
    waits.cpp
    watchdog.cpp
    # Streams, and the evolving of their models
    errands.cpp
    evolver.cpp
    lookout.cpp
    preloader.cpp
    shelves.cpp
    streams.cpp
  PUBLIC canopy_messages canopy_hwgraph canopy_policies canopy_predictors canopy_traverser
  PRIVATE canopy_evolution_protocol)
# The pieces are small and call each other for every task: together they compile faster and inline better.
set_target_properties(canopy_core PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 12)
target_compile_options(canopy_core PRIVATE $<$<CONFIG:Release>:-O3>)
