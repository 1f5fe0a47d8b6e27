#include "report/profile_json.hpp"

namespace backplane::detail {
namespace {

Json write_scopes(const std::vector<ScopeTime>& scopes) {
  Json list = Json::array();
  for (const ScopeTime& scope : scopes) {
    list.push_back({{"name", scope.name},
                    {"count", scope.count},
                    {"total_seconds", scope.total.count()},
                    {"children", write_scopes(scope.children)}});
  }
  return list;
}

Seconds seconds(const Json& json, const char* key) { return Seconds(json.at(key).get<double>()); }

std::vector<ScopeTime> read_scopes(const Json& list) {
  std::vector<ScopeTime> scopes;
  for (const Json& scope : list) {
    scopes.push_back({scope.at("name"), scope.at("count"), seconds(scope, "total_seconds"),
                      read_scopes(scope.at("children"))});
  }
  return scopes;
}

}  // namespace

Json write_profile(const Profile& profile) {
  Json kernels = Json::array();
  for (const KernelTime& kernel : profile.kernels) {
    kernels.push_back({{"device", kernel.device},
                       {"name", kernel.name},
                       {"count", kernel.count},
                       {"total_seconds", kernel.total.count()},
                       {"min_seconds", kernel.min.count()},
                       {"max_seconds", kernel.max.count()},
                       {"metrics", kernel.metrics}});
  }
  Json launches = Json::array();
  for (const KernelLaunch& launch : profile.launches) {
    launches.push_back({{"device", launch.device},
                        {"name", launch.name},
                        {"begin_seconds", launch.begin.count()},
                        {"seconds", launch.duration.count()}});
  }
  return {{"scopes", write_scopes(profile.scopes)},
          {"kernels", std::move(kernels)},
          {"launches", std::move(launches)},
          {"notes", profile.notes}};
}

Profile read_profile(const Json& json) {
  Profile profile{.scopes = read_scopes(json.at("scopes")), .notes = json.at("notes")};
  for (const Json& kernel : json.at("kernels")) {
    profile.kernels.push_back({kernel.at("device"), kernel.at("name"), kernel.at("count"),
                               seconds(kernel, "total_seconds"), seconds(kernel, "min_seconds"),
                               seconds(kernel, "max_seconds"), kernel.at("metrics")});
  }
  for (const Json& launch : json.at("launches")) {
    profile.launches.push_back({launch.at("device"), launch.at("name"), seconds(launch, "begin_seconds"),
                                seconds(launch, "seconds")});
  }
  return profile;
}

}  // namespace backplane::detail
