#pragma once

#define CALLGATE_VERSION "0.1.0"
