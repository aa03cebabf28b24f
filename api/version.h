// Belfry's version. README.md says what a release promises.
#ifndef BELFRY_VERSION_H_
#define BELFRY_VERSION_H_

namespace belfry {

inline constexpr char kVersion[] = "1.1.0";

}  // namespace belfry

#endif  // BELFRY_VERSION_H_
