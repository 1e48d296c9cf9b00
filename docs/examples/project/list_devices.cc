// Prints the devices of the farm at HOST:PORT, with the token in HONE_TOKEN.
#include <iostream>

#include "client/client.h"

int main(int argc, char** argv) {
  const absl::StatusOr<hone::access::Token> token = hone::access::ReadToken("");
  if (argc != 2 || !token.ok()) {
    std::cerr << "usage: HONE_TOKEN=... list_devices HOST:PORT\n";
    return 2;
  }
  hone::client::Client client(hone::client::FarmServer{.address = argv[1], .token = *token});
  const absl::StatusOr<hone::v1::ListDevicesResponse> answer = client.ListDevices();
  if (!answer.ok()) {
    std::cerr << answer.status().message() << "\n";
    return 1;
  }
  for (const hone::v1::DeviceStatus& device : answer->devices()) std::cout << device.name() << "\n";
}
