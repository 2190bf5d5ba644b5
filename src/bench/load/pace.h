// Whether a run shows that the server can keep up its rate of arrivals.
#pragma once

#include <vector>

namespace onset::bench {

// Of one conversation, or of a lone request.
struct ConversationTimes {
  double start_s = 0;   // From the run's start.
  double length_s = 0;  // To its last token.
  double wait_s = 0;    // For first tokens, over all its turns.
};

// A short burst can meet every target and prove nothing. This is false if the server took the conversations
// up at well under the rate at which they came, or if they all came within two typical lengths.
bool rate_was_sustained(const std::vector<ConversationTimes>& conversations);

}  // namespace onset::bench
