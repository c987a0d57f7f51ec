FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo build --locked --release

FROM debian:bookworm-slim
COPY --from=build /source/target/release/turnscope /usr/local/bin/
USER 65534
EXPOSE 5152
ENTRYPOINT ["turnscope"]
CMD ["serve", "--listen", "0.0.0.0:5152"]
