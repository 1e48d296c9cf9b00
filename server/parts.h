// The parts of a running server, which its services share.
#pragma once

#include "database/database.h"
#include "server/activity.h"
#include "server/dispatcher.h"
#include "server/jobs.h"
#include "server/tokens.h"

namespace hone::server {

struct Parts {
  database::Database& database;
  Dispatcher& dispatcher;
  Activity& activity;
  Tokens& tokens;
  Jobs& jobs;
};

}  // namespace hone::server
