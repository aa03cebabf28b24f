#include "belfry/data/unicode.h"

#include <unicode/ucnv.h>
#include <unicode/ucnv_cb.h>
#include <unicode/ucsdet.h>
#include <unicode/unorm2.h>
#include <unicode/ustring.h>

#include <algorithm>
#include <memory>

#include "belfry/backends/library.h"
#include "belfry/base/status.h"

namespace belfry::internal {
namespace {

struct Icu : Library {
  Icu() : Library("libicui18n.so." U_ICU_VERSION_SHORT, "") {}

  BELFRY_IMPORT(u_errorName);
  BELFRY_IMPORT(u_strToUTF8);
  BELFRY_IMPORT(ucnv_cbToUWriteUChars);
  BELFRY_IMPORT(ucnv_close);
  BELFRY_IMPORT(ucnv_open);
  BELFRY_IMPORT(ucnv_setToUCallBack);
  BELFRY_IMPORT(ucnv_toUChars);
  BELFRY_IMPORT(ucsdet_close);
  BELFRY_IMPORT(ucsdet_detect);
  BELFRY_IMPORT(ucsdet_getConfidence);
  BELFRY_IMPORT(ucsdet_getName);
  BELFRY_IMPORT(ucsdet_open);
  BELFRY_IMPORT(ucsdet_setText);
  BELFRY_IMPORT(unorm2_getNFCInstance);
  BELFRY_IMPORT(unorm2_getNFDInstance);
  BELFRY_IMPORT(unorm2_normalize);
};

// One conversion. ICU's calls do nothing once `error_` is set, so only the end checks it.
class Converter {
 public:
  explicit Converter(const Icu& icu) : icu_(icu) {}

  // Only what ICU says of the wide encodings is taken. Among the others it guesses by the
  // frequencies of letters, which a list of paths and labels does not keep to.
  std::string EncodingOf(std::string_view bytes) {
    constexpr size_t kSampleBytes = 4096;
    constexpr int kLeastConfidence = 50;
    const std::unique_ptr<UCharsetDetector, decltype(icu_.ucsdet_close)> detector(
        icu_.ucsdet_open(&error_), icu_.ucsdet_close);
    const std::string_view sample = bytes.substr(0, kSampleBytes);
    icu_.ucsdet_setText(detector.get(), sample.data(), sample.size(), &error_);
    UErrorCode found = error_;
    const UCharsetMatch* match = icu_.ucsdet_detect(detector.get(), &found);
    if (icu_.ucsdet_getConfidence(match, &found) < kLeastConfidence) return "UTF-8";
    const std::string name = icu_.ucsdet_getName(match, &found);
    return name.starts_with("UTF-") ? name : "UTF-8";
  }

  std::u16string Decode(std::string_view bytes, const std::string& encoding) {
    const std::unique_ptr<UConverter, decltype(icu_.ucnv_close)> converter(
        icu_.ucnv_open(encoding.c_str(), &error_), icu_.ucnv_close);
    if (encoding == "UTF-8") {
      icu_.ucnv_setToUCallBack(converter.get(), OnStrayBytes, this, nullptr, nullptr, &error_);
    }
    return Fill<char16_t>(bytes.size(), [&](char16_t* out, int32_t room) {
      return icu_.ucnv_toUChars(converter.get(), out, room, bytes.data(), bytes.size(), &error_);
    });
  }

  std::u16string Normalize(const std::u16string& text, NormalForm form) {
    const UNormalizer2* normalizer = form == NormalForm::kComposed
                                         ? icu_.unorm2_getNFCInstance(&error_)
                                         : icu_.unorm2_getNFDInstance(&error_);
    return Fill<char16_t>(text.size(), [&](char16_t* out, int32_t room) {
      return icu_.unorm2_normalize(normalizer, text.data(), text.size(), out, room, &error_);
    });
  }

  absl::StatusOr<DecodedText> ToUtf8(const std::u16string& text) {
    std::string utf8 = Fill<char>(text.size(), [&](char* out, int32_t room) {
      int32_t size = 0;
      icu_.u_strToUTF8(out, room, &size, text.data(), text.size(), &error_);
      return size;
    });
    if (U_FAILURE(error_)) return Invalid("cannot decode the text: ", icu_.u_errorName(error_));
    return DecodedText{std::move(utf8), had_stray_bytes_};
  }

 private:
  // `write` gives the size that it needs, and is called again if `guess` was too small.
  template <typename Char, typename Write>
  std::basic_string<Char> Fill(size_t guess, const Write& write) {
    std::basic_string<Char> text(guess, 0);
    text.resize(write(text.data(), text.size()));
    if (error_ == U_BUFFER_OVERFLOW_ERROR) {
      error_ = U_ZERO_ERROR;
      write(text.data(), text.size());
    }
    return text;
  }

  static void OnStrayBytes(const void* context, UConverterToUnicodeArgs* arguments,
                           const char* bytes, int32_t size, UConverterCallbackReason reason,
                           UErrorCode* error) {
    if (reason > UCNV_IRREGULAR) return;  // ICU resets or closes the converter.
    auto* self = static_cast<Converter*>(const_cast<void*>(context));
    self->had_stray_bytes_ = true;
    const std::u16string text = Converter(self->icu_).Decode({bytes, bytes + size}, "windows-1252");
    *error = U_ZERO_ERROR;
    self->icu_.ucnv_cbToUWriteUChars(arguments, text.data(), text.size(), 0, error);
  }

  const Icu& icu_;
  UErrorCode error_ = U_ZERO_ERROR;
  bool had_stray_bytes_ = false;
};

}  // namespace

bool IsAscii(std::string_view text) {
  return std::ranges::all_of(text, [](char c) { return c != 0 && (c & 0x80) == 0; });
}

absl::StatusOr<DecodedText> DecodeText(std::string_view bytes) {
  if (IsAscii(bytes)) return DecodedText{std::string(bytes)};
  BELFRY_ASSIGN_OR_RETURN(const Icu* icu, Load<Icu>());
  Converter converter(*icu);
  return converter.ToUtf8(converter.Decode(bytes, converter.EncodingOf(bytes)));
}

absl::StatusOr<std::string> NormalName(std::string_view bytes, NormalForm form) {
  if (IsAscii(bytes)) return std::string(bytes);
  BELFRY_ASSIGN_OR_RETURN(const Icu* icu, Load<Icu>());
  Converter converter(*icu);
  BELFRY_ASSIGN_OR_RETURN(DecodedText name, converter.ToUtf8(converter.Normalize(
                                                converter.Decode(bytes, "UTF-8"), form)));
  return std::move(name.utf8);
}

}  // namespace belfry::internal
