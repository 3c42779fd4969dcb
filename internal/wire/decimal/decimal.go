// Package decimal has the quick steps of reading plain numbers, which the parsers of text share.
package decimal

import (
	"encoding/binary"
	"math"
	"math/bits"
)

// MostDigits is how many digits never overflow a uint64.
const MostDigits = 19

var powersOfTen = [...]uint64{1, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8}

// Digits continues a number with the digits that start text, eight at a time, and counts them.
func Digits(number uint64, text []byte) (uint64, int) {
	const ones = 0x0101010101010101
	at := 0
	for ; at+8 <= len(text); at += 8 {
		word := binary.LittleEndian.Uint64(text[at:]) ^ '0'*ones
		// A digit is now below 10. The first byte that is not has its top bit set here.
		count := bits.TrailingZeros64((word|(word+0x76*ones))&(0x80*ones)) / 8
		if count == 0 {
			return number, at
		}
		word <<= (64 - 8*count) & 63
		word = (word*10 + word>>8) & 0x00FF00FF00FF00FF
		word = (word*100 + word>>16) & 0x0000FFFF0000FFFF
		number = number*powersOfTen[count] + (word*10000+word>>32)&0xFFFFFFFF
		if count < 8 {
			return number, at + count
		}
	}
	for ; at < len(text) && text[at]-'0' <= 9; at++ {
		number = number*10 + uint64(text[at]-'0')
	}
	return number, at
}

var exactPowers = func() (powers [MostDigits + 1]float64) {
	for i := range powers {
		powers[i] = math.Pow10(i)
	}
	return powers
}()

// Float returns the float64 nearest to a number with so many digits, some of them decimals. It reports false where that takes more work.
func Float(mantissa uint64, digits, decimals int) (float64, bool) {
	if digits > MostDigits || decimals > 0 && mantissa >= 1<<53 {
		return 0, false
	}
	// Either both numbers are exact or the divisor is 1, so only one step rounds.
	return float64(mantissa) / exactPowers[decimals], true
}
