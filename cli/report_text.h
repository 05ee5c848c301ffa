#pragma once

#include <string>

#include "cli/printing.h"
#include "orchestrator/core/report.h"
#include "orchestrator/core/stream_history.h"

// Reports as lines of JSON, or of text that is safe in a terminal.
namespace canopy::cli {

// The members of its object, for a line that has more.
std::string json_fields(const RunReport& report);
std::string to_json(const RunReport& report);
std::string to_json(const FrameReport& frame);
std::string to_json(const StreamEvent& event);
std::string to_text(const RunReport& report);
std::string to_text(const FrameReport& frame);
std::string to_text(const StreamEvent& event);

}  // namespace canopy::cli
