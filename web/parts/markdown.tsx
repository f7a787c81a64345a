import { lexer, type MarkedToken, type Token, type Tokens } from "marked";
import type { ComponentChildren, JSX } from "preact";
import { useMemo } from "preact/hooks";
import { Code } from "./code.tsx";

// Parsing a longer text would hold the page up.
const LONGEST_PARSED = 50_000;

/** Builds elements from the parser's tokens, so that no markup of the text's own reaches the page. */
export function Markdown({ text }: { text: string }): JSX.Element {
  return <div class="markdown">{useMemo(() => parsed(text) ?? <p class="said">{text}</p>, [text])}</div>;
}

function parsed(text: string): ComponentChildren {
  try {
    return text.length > LONGEST_PARSED ? undefined : drawAll(lexer(text, { gfm: true, breaks: true }));
  } catch {
    // Thousands of nested quotes overflow the parser's stack.
    return undefined;
  }
}

function drawAll(tokens: Token[]): ComponentChildren {
  return tokens.map((token) => draw(token as MarkedToken));
}

function draw(token: MarkedToken): ComponentChildren {
  switch (token.type) {
    case "space":
    case "def":
      return null;
    case "text":
      return token.tokens ? drawAll(token.tokens) : decoded(token.text);
    case "escape":
      return token.text;
    case "paragraph":
      return <p>{drawAll(token.tokens)}</p>;
    case "heading":
      return <h4 class={`depth${token.depth}`}>{drawAll(token.tokens)}</h4>;
    case "strong":
    case "em":
    case "del":
    case "blockquote":
      return <token.type>{drawAll(token.tokens)}</token.type>;
    case "br":
    case "hr":
      return <token.type />;
    case "codespan":
      return <code>{token.text}</code>;
    case "code":
      return <Code language={token.lang?.split(/\s/)[0]} text={token.text} />;
    case "checkbox":
      return token.checked ? "☑ " : "☐ ";
    case "list": {
      const items = token.items.map((item, index) => <li key={index}>{drawAll(item.tokens)}</li>);
      return token.ordered ? <ol start={Number(token.start)}>{items}</ol> : <ul>{items}</ul>;
    }
    case "table":
      return <Table token={token} />;
    case "link":
      return <Link to={token.href}>{drawAll(token.tokens)}</Link>;
    case "image":
      return <Link to={token.href}>Picture: {token.text || "untitled"}</Link>;
    default:
      return <span class="said">{token.raw}</span>;
  }
}

function Link({ to, children }: { to: string; children: ComponentChildren }): JSX.Element {
  return /^https?:\/\//i.test(to) ? (
    <a href={to} title={to} target="_blank" rel="noopener noreferrer">
      {children}
    </a>
  ) : (
    <span title={to}>{children}</span>
  );
}

function Table({ token }: { token: Tokens.Table }): JSX.Element {
  const row = (cells: Tokens.TableCell[], Cell: "th" | "td") => (
    <tr>
      {cells.map(({ tokens, align }, index) => (
        <Cell key={index} style={{ textAlign: align }}>
          {drawAll(tokens)}
        </Cell>
      ))}
    </tr>
  );
  return (
    <table>
      <thead>{row(token.header, "th")}</thead>
      <tbody>{token.rows.map((cells) => row(cells, "td"))}</tbody>
    </table>
  );
}

function decoded(text: string): string {
  return text.replaceAll(
    /&#?\w{1,32};/g,
    (entity) => new DOMParser().parseFromString(`<body>${entity}`, "text/html").body.textContent ?? entity,
  );
}
