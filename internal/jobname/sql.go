package jobname

import "strings"

// cutStage takes off the "(Stage-1)" that Hive puts after the text of a query, so that no cut or open quote loses it.
func cutStage(name string) (query, stage string) {
	const start = "(Stage-"
	const longest = len(start + "1000)")
	rest, closed := strings.CutSuffix(name[max(len(name)-longest, 0):], ")")
	i := strings.LastIndex(rest, start)
	if !closed || i < 0 || runEnd(rest, i+len(start), isDigit) < len(rest) {
		return name, ""
	}
	at := len(name) - len(rest) - len(")") + i
	return name[:at], name[at:]
}

// closeLiterals mends a query whose middle Hive has replaced with dots. Either cut may fall within a literal.
func closeLiterals(query string) string {
	head, tail, cut := strings.Cut(query, "...")
	if !cut {
		return query
	}
	if open := openQuote(head); open >= 0 {
		head = head[:open] + "*"
	}
	if open := openQuote(tail); open >= 0 {
		dots := runEnd(tail, 0, func(c byte) bool { return c == '.' })
		tail = tail[:dots] + "*" + tail[strings.IndexByte(tail, tail[open])+1:]
	}
	return head + "..." + tail
}

// openQuote returns where a literal starts that has no end, or -1.
func openQuote(text string) int {
	for i := 0; i < len(text); i++ {
		if !isQuote(text[i]) {
			continue
		}
		end := closingQuote(text, i)
		if end < 0 {
			return i
		}
		i = end
	}
	return -1
}

func closingQuote(text string, open int) int {
	for i := open + 1; i < len(text); i++ {
		switch text[i] {
		case '\\':
			i++
		case text[open]:
			return i
		}
	}
	return -1
}

// startsLiteral judges the quote that is to be read next. Outside SQL, quotes are as likely to hold the job's very
// name, or to be apostrophes, so there a literal must follow an equals sign or the sign of a secret.
func (s *scanner) startsLiteral() bool {
	before := s.text[:s.at]
	return s.inSQL || strings.HasSuffix(before, "=") || strings.HasSuffix(before, "= ") || secretFollows(before)
}

func literalEnd(text string, open int) int {
	if end := closingQuote(text, open); end >= 0 {
		return end + 1
	}
	return len(text)
}

// isQuote takes both kinds, as Hive and Spark do.
func isQuote(c byte) bool { return c == '\'' || c == '"' }
