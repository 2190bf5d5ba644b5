#pragma once

#include <vector>

#include "hub/cache.h"
#include "hub/remote.h"

namespace onset::hub {

// Puts the files into their snapshot, in order. One appears there only once it is whole and its checksum
// holds. Throws Failure, and leaves what had arrived for the next call.
void download_files(RemoteRepo& remote, const RepoCache& cache, const std::vector<RemoteFile>& files,
                    bool show_progress);

}  // namespace onset::hub
